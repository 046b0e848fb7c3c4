"""What every study and tool is built from: `Study`, `Task`, `Findings`, selection and metrics."""
