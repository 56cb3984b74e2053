"""From the start of the process until it has the queue, in the order that they act.

privileges, handover, reach   giving up root
precedent                     settings whose change since the last start hides jobs
opening                       the database that the configuration names
standby, tenure               waiting to be the active server, and knowing that it still is
revival                       loading the queue, past any damage
welcome                       what it then tells whoever started it
"""
