//! Gap filling: masks, scores and one file per method. Takes arrays and knows no ranks.
