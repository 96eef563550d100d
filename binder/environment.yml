# Binder builds this before it copies the repository in, so postBuild installs fxplab itself.
channels:
  - conda-forge
dependencies:
  - python=3.11
  - numpy=1.23.5
  # Binder's base image has older ones.
  - jupyterlab>=4.4
  - ipykernel>=7.1
  - ipywidgets>=8.1.5
  - pip
