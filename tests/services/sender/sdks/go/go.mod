module sdktest

go 1.27

require github.com/resend/resend-go/v3 v3.6.0
