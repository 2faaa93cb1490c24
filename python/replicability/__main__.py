from replicability.cli import main

raise SystemExit(main())
