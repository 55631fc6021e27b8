// Every operator, in alphabetical order: OPERATOR(its name in a file, the function that makes it).
OPERATOR("Concat", make_concat)
OPERATOR("Shape", make_shape)
OPERATOR("Size", make_size)
