from melra.cli import main

main()
