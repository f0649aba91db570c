"""Works out moves on a rehearsal, and proves them wave by wave. It changes nothing."""
