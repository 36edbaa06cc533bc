//! A run's end is reported truly, and a stop works through faults of the machine.
