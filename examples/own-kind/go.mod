module example.com/own-kind

go 1.26.0
