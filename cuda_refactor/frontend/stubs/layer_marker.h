// Declared in a layer of project headers and again after it, where it leads back to the layer's declarations.
void __cuda_refactor_layer();
