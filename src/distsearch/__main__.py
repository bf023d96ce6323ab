from distsearch.cli.main import main

main()
