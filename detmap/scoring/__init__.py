"""From flags to a `Result`."""
