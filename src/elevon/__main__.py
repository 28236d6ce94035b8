from elevon.cli import main

raise SystemExit(main())
