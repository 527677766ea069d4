# A mock of AWS Glue. It keeps its tables in memory.

prepare_glue() { cp "$helpers/glue.py" "$state"; }
launch_glue() { spawn glue "$prefix/bin/python" -I "$state/glue.py" "$glue_port"; }
ready_glue() { listens "$glue_port"; }
