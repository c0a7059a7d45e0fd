from longtail.cli.main import main

main()
