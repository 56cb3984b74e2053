"""The server's decisions. Nothing here touches a clock, socket, file or database.

Start with `scheduler`, which ties the rest together. It takes in what happened, and gathers in
`changes` what is to be stored and done. Then read `jobs`, `queue`, `matchmaker` and `attempts`.

    The queue     jobs, queue, likeness, workflow_index, records, damage; admission brings jobs in,
                  and progress and headcount count them
    Users         actions, removals, pinning, chirp, notification; protection and privacy say what
                  they may set and see
    Statuses      lifecycle; policy, site_policy, rulings and reviews ask for changes of them
    Matching      matchmaker, over classes, line and lineup, by verdicts; shelves, vacancies and
                  recall for jobs that found no room; passing and reservations for large ones;
                  preemption; outlook, prospects and delays say whether waiting will help
    Fair share    shares, submitters, usage, affiliation, quotas, charges, weights, adjustments,
                  census
    Workers       contacts, roster, names, vetting, rivals, health, slot_listing
    Attempts      attempts, offers, brevity, match_log, leases, milestones, outcomes, growth;
                  transfer_causes; accounting keeps the job's ad
    Slots         fit, culprits, references, booking, rooms and slot_ads, which `machine` uses too

`gangs` runs parallel jobs, `explain` answers `kuntur why`, and `views` answers the web page.
"""
