from distimpute.cli.main import main

main()
