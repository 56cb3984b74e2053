"""The server process: storage, the HTTP API and workers' links around `scheduler`.

Start with `service`, which puts it together, and `coordinator`, which commits what the scheduler
decides and only then tells anyone. Most other concerns are a `Part`, with routes, settings and
chores of its own.

    starting        privileges, handover, reach, opening, standby, tenure, revival, welcome
    who gets in     listening, certificates, connections, gate, tokens, token_routes, rights,
                    callers, asker, ownership
    the API         web, submissions, reservations, job_routes, searches, search_pages, browsing,
                    machine_routes, share_routes, why, tailing, shells, monitoring, openapi, page/
    workers         worker_links, lifelines, match_log, companion, pilots/
    jobs' files     user_files, transfers, passage, parcels, transit, sending, taking,
                    transfer_queue, transfer_limits, node_outputs, streaming, placed, chirp
    spooled files   uploads, spool_keeper, spooling
    event logs      event_logs, log_writer, log_backlog, log_notes
    mail            mail, mail_text, mail_program
    the rest        store/, upkeep, backups, bindings, job_log, garbage
"""
