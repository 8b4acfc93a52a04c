from kappwrap.cli import main

main()
