from jaxdta.cli import main

main()
