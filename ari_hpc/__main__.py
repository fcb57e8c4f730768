from ari_hpc.cli.app import main

main()
