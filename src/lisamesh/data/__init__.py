"""TDI data: the record, its file format, simulation and the noise covariance."""
