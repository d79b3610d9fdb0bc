package server

// ServerTLSConfig is the top-level tls block. It encrypts the API and all traffic between Bivy's parts.
type ServerTLSConfig struct {
	// CertFile and KeyFile are the API's, in PEM. A server without the api role needs neither.
	CertFile string `hcl:"cert_file,optional"`
	KeyFile  string `hcl:"key_file,optional"`
	// CAFile is the authority that signed CertFile, for those who call the API from this configuration.
	CAFile string `hcl:"ca_file,optional"`
}
