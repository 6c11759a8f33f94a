import sys

from benchmarks.bench import Bench, parser_for
from benchmarks.crowd import table

parser = parser_for(table.__doc__, rounds=1)
about = "the rows to measure; default: all"
parser.add_argument("--only", nargs="+", choices=table.PARTS, default=table.PARTS, help=about)
bench = Bench.of(options := parser.parse_args())
bench.compile_bytecode()
sys.exit(0 if table.report(bench, options.only) else 1)
