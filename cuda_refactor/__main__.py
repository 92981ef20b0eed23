from cuda_refactor.cli.main import main

main()
