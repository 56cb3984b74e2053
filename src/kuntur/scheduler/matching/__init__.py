"""Choose which idle job gets which slot. Start with `matchmaker`.

Idle jobs are sorted into `classes`, each with its `line` of jobs and its `verdicts` on slots, and
the classes stand in a `lineup`. One that finds no room goes on the `shelves`, from where `recall`
brings it back for one of the `vacancies`. `passing` and `reservations` keep large jobs from
starving, and `preemption` makes room for those that a machine prefers. `outlook`, `prospects` and
`delays` say whether waiting will help.
"""
