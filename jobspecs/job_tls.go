package jobspecs

// MetaTLS is the job meta key that is "true" if the workers speak only TLS.
const MetaTLS = "bivy_tls"
