"""Hide values, have them filled, and score the result. Also the report of a run."""
