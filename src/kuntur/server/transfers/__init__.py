"""The files of attempts, to and from workers. Start with `routes`.

passage, parcels, transit   a transfer as a request, as a frame on the link, and what both share
sending, taking             inputs, and outputs or checkpoints
queue, limits               how many may move at once, and how large they may be
node_outputs                the outputs of a parallel job's nodes
streaming, chirp            files that move while a job runs
placed                      the attempts that a new server finds under way
"""
