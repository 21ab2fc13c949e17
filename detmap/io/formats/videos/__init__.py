"""The text files of MOT and VisDrone, and how the frames of videos are numbered."""
