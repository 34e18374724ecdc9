// An empty replacement for a module of another framework when toolhost supports no part of it.

export const available = false;
