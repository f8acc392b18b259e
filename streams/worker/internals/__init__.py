"""Everything that relies on the insides of Faust (`faust_app`) and aiokafka (`cluster`). Check both on an upgrade."""
