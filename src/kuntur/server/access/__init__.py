"""Who gets in, and what they may do. Start with `gate`, which every request passes.

listening, certificates   the sockets and their TLS
connections               the limits on connections
tokens, token_routes      who a caller on the network is
rights, callers, asker    what a caller may do, and how a route asks for that
ownership                 whose jobs a request names
"""
