# From the checkout: conda env create -f environment.yml
name: rltv-fiji
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.11,<3.15
  - openjdk =17  # for `rltv-fiji gui` where there is no Fiji
  - pip
  - pip:
      - .[cluster]
