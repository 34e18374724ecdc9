// Stands for a module of another host of which no part works here.

export const available = false;
