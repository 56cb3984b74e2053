"""Expressions that hold, release, vacate or remove jobs.

`policy` weighs a job's own with the `site_policy`, and gives one of the `rulings`. `reviews` goes
through the queue and has them obeyed.
"""
