image: redis:7.4-alpine
password: ""
