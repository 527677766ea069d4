# The Java that comes with Trino.

java=$prefix/lib/jvm/bin/java
# Tests run many small statements, on which the optimising compiler costs more than it saves.
quick_jvm=(-XX:TieredStopAtLevel=1 -XX:+UseParallelGC)

# Arguments: the class path, the folder for the classes, and the sources.
compile_java() { "${java}c" "${quick_jvm[@]/#/-J}" -proc:none -nowarn -cp "$1" -d "${@:2}"; }
