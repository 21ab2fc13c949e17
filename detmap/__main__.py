from detmap.cli import main

if __name__ == "__main__":  # Dask's workers import this module too
    main()
