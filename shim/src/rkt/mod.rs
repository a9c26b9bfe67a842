//! rkt's command line.
