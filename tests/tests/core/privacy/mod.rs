//! What hb stores holds no secret, and a login does not travel.
