"""What a person or a program can ask for. The command, the API and the console all call these."""
