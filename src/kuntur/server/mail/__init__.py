"""Mail about jobs: `delivery` hands the `text` of each letter to the site's `program`."""
