"""U-Air (Zheng, Liu and Hsieh, KDD 2013): two classifiers of AQI that teach each other."""

CO_TRAINED = "co-trained"
