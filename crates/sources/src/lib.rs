//! The skill router, and the sources of skills.
