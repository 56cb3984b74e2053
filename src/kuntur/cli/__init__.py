"""The commands: `kuntur` here, and HTCondor's in `condor`.

Start at `main`, and at `group`, whose table names each command's module. These serve several:

- `options`, `interrupts` and `submit_input` take what the user gives;
- `output`, `tables`, `listing`, `words` and `why_layout` print;
- `jobs`, `dags` and `nodes` say what an ad means;
- `watching` and `dag_watching` wait and sum up, with `progress`, `problems` and `vigil`.
"""
