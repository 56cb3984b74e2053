"""Fair share, group quotas and concurrency limits. Start with `shares`.

`affiliation` says which of the `submitters` a job belongs to, and `charges` and `weights` what it
costs them. `usage` stores that, and `quotas` is the tree of groups. `census` and `adjustments` are
what `kuntur users` shows and sets.
"""
