"""Reading. Each format's reader gives `Records`; `load` checks two of those and joins them."""
