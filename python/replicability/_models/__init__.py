"""One effect and a batch: settings go in, and one frozen fitted state comes out."""
