from kuntur.cedar.service import main

main()
