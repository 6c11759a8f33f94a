import sys

from benchmarks.bench import Bench, parser_for
from benchmarks.crowd import table

parser = parser_for(table.__doc__, rounds=1, parts=table.PARTS)
bench = Bench.of(options := parser.parse_args())
bench.compile_bytecode()
sys.exit(0 if table.report(bench, options.only) else 1)
