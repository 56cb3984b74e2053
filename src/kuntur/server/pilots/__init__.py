"""Submit workers as jobs of Slurm or HTCondor while idle jobs would fit them.

keeper      the routes, and a round each second
squadron    the pilots of one recipe: submit, follow, cancel and back off
book        what is stored of them
demand      how many are wanted
door        where they reach the server, and with which token
system      and slurm and htcondor: the other systems' commands
"""

from kuntur.server.pilots.keeper import Pilots

__all__ = ["Pilots"]
