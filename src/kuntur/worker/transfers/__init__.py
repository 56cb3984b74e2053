"""The worker's side of file transfer.

Start at `carrier`, which takes the machine's orders on the event loop and gives each to a
`transfer` on a thread. That reaches its server by a `line`, or in `parcels` on the link itself.
Inputs come by `fetching`, and `filling` puts them in the sandbox and the `cache`. `urls` moves the
rest through an `errand`, by itself or with the machine's `plugins`, which `plugin_runs` runs.
"""
